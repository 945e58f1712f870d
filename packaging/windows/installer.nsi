; The Windows installer. building/windows.py defines VERSION, PROGRAM (the frozen folder), ICON, INSTALLER and perhaps SIGN.
; Cases are in %LOCALAPPDATA%\FrozenRead, which nothing here names. Only files that it installed are ever deleted.
Unicode true
ManifestDPIAware true
SetCompressor /SOLID lzma
Name FrozenRead
BrandingText "FrozenRead ${VERSION}"
OutFile "${INSTALLER}"
VIProductVersion "${VERSION}.0"
VIAddVersionKey ProductName FrozenRead
VIAddVersionKey FileDescription "FrozenRead setup"
VIAddVersionKey FileVersion "${VERSION}"
VIAddVersionKey LegalCopyright "Apache License 2.0"
!ifdef SIGN
    !finalize `${SIGN} "%1"` = 0
    !uninstfinalize `${SIGN} "%1"` = 0
!endif

!define WINDOW "$INSTDIR\frozenread-window.exe"
!define LISTING "Software\Microsoft\Windows\CurrentVersion\Uninstall\FrozenRead"
!define FILE_TYPE "FrozenRead.Frame"
!define STILL_RUNNING 3

!define MULTIUSER_EXECUTIONLEVEL Highest
!define MULTIUSER_MUI
!define MULTIUSER_INSTALLMODE_COMMANDLINE
!define MULTIUSER_INSTALLMODE_DEFAULT_CURRENTUSER
!define MULTIUSER_INSTALLMODE_FUNCTION ChooseFolder
!include MultiUser.nsh
!include MUI2.nsh
!include FileFunc.nsh
!include Integration.nsh

!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define MUI_WELCOMEPAGE_TEXT "FrozenRead is a second reader for frozen sections. It works offline.$\n$\n\
    For research use only. It is not a medical device and does not make a diagnosis.$\n$\n\
    An earlier version is replaced. Your cases and settings stay as they are."
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_FUNCTION Start
!define MUI_UNCONFIRMPAGE_TEXT_TOP "FrozenRead will be removed. Cases and settings stay on this computer."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MULTIUSER_PAGE_INSTALLMODE
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

Var GivenFolder

!macro ForEachSuffix action
    !insertmacro ${action} .bif
    !insertmacro ${action} .bmp
    !insertmacro ${action} .btf
    !insertmacro ${action} .czi
    !insertmacro ${action} .dcm
    !insertmacro ${action} .dib
    !insertmacro ${action} .dicom
    !insertmacro ${action} .gif
    !insertmacro ${action} .heic
    !insertmacro ${action} .heif
    !insertmacro ${action} .hif
    !insertmacro ${action} .j2c
    !insertmacro ${action} .j2k
    !insertmacro ${action} .jfif
    !insertmacro ${action} .jp2
    !insertmacro ${action} .jpe
    !insertmacro ${action} .jpeg
    !insertmacro ${action} .jpf
    !insertmacro ${action} .jpg
    !insertmacro ${action} .jpx
    !insertmacro ${action} .lsm
    !insertmacro ${action} .mrxs
    !insertmacro ${action} .ndpi
    !insertmacro ${action} .png
    !insertmacro ${action} .qptiff
    !insertmacro ${action} .scn
    !insertmacro ${action} .svs
    !insertmacro ${action} .tf2
    !insertmacro ${action} .tf8
    !insertmacro ${action} .tif
    !insertmacro ${action} .tiff
    !insertmacro ${action} .webp
!macroend

; An entry under "Open with"; the default program for the suffix stays as it is.
!macro Offer suffix
    WriteRegStr SHCTX "Software\Classes\${suffix}\OpenWithProgids" "${FILE_TYPE}" ""
!macroend

!macro Withdraw suffix
    DeleteRegValue SHCTX "Software\Classes\${suffix}\OpenWithProgids" "${FILE_TYPE}"
!macroend

; Windows lets nobody write to a running program. Replacing its libraries would crash it in the middle of a case.
!macro RequireClosed program
    ${DoWhile} ${FileExists} "${program}"
        ClearErrors
        FileOpen $0 "${program}" a
        ${IfNot} ${Errors}
            FileClose $0
            ${Break}
        ${ElseIf} ${Cmd} `MessageBox MB_RETRYCANCEL "Close FrozenRead, for every user, then try again." /SD IDCANCEL IDCANCEL`
            SetErrorLevel ${STILL_RUNNING}
            Quit
        ${EndIf}
    ${Loop}
!macroend

!macro RemoveProgram
    !insertmacro RequireClosed "${WINDOW}"
    !insertmacro RequireClosed "$INSTDIR\frozenread.exe"
    ${If} ${FileExists} "$INSTDIR\frozenread.exe" ; or _internal may be another program's
        RMDir /r "$INSTDIR\_internal"
    ${EndIf}
!macroend

Function .onInit
    SetRegView 64
    StrCpy $GivenFolder $INSTDIR ; from /D
    !insertmacro MULTIUSER_INIT
    ; An upgrade keeps the mode of what it replaces, unless the command line names one.
    ReadRegStr $0 HKLM "${LISTING}" InstallLocation
    ${GetParameters} $1
    ClearErrors
    ${GetOptions} $1 /CurrentUser $2
    ${If} ${Errors}
    ${AndIf} $0 != ""
        Call MultiUser.InstallMode.AllUsers
    ${EndIf}
FunctionEnd

Function ChooseFolder
    ReadRegStr $0 SHCTX "${LISTING}" InstallLocation
    ${If} $GivenFolder != ""
        StrCpy $INSTDIR $GivenFolder
    ${ElseIf} $0 != ""
        StrCpy $INSTDIR $0
    ${ElseIf} $MultiUser.InstallMode == AllUsers
        StrCpy $INSTDIR "$PROGRAMFILES64\FrozenRead"
    ${Else}
        StrCpy $INSTDIR "$LOCALAPPDATA\Programs\FrozenRead"
    ${EndIf}
FunctionEnd

; Through Explorer, so that it runs as the person at the desk and not as the administrator.
Function Start
    Exec '"$WINDIR\explorer.exe" "${WINDOW}"'
FunctionEnd

Section
    !insertmacro RemoveProgram
    SetOutPath $INSTDIR
    AllowSkipFiles off
    File /r "${PROGRAM}\*"
    WriteUninstaller "$INSTDIR\uninstall.exe"
    CreateShortcut "$SMPROGRAMS\FrozenRead.lnk" "${WINDOW}"

    WriteRegStr SHCTX "Software\Classes\${FILE_TYPE}" "" "Microscope frame"
    WriteRegStr SHCTX "Software\Classes\${FILE_TYPE}\shell\open\command" "" '"${WINDOW}" "%1"'
    !insertmacro ForEachSuffix Offer
    ${NotifyShell_AssocChanged}

    WriteRegStr SHCTX "${LISTING}" DisplayName FrozenRead
    WriteRegStr SHCTX "${LISTING}" DisplayVersion "${VERSION}"
    WriteRegStr SHCTX "${LISTING}" DisplayIcon "${WINDOW}"
    WriteRegStr SHCTX "${LISTING}" InstallLocation $INSTDIR
    WriteRegStr SHCTX "${LISTING}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegStr SHCTX "${LISTING}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
    WriteRegDWORD SHCTX "${LISTING}" NoModify 1
    WriteRegDWORD SHCTX "${LISTING}" NoRepair 1
    SectionGetSize 0 $0
    WriteRegDWORD SHCTX "${LISTING}" EstimatedSize $0
SectionEnd

Function un.onInit
    SetRegView 64
    !insertmacro MULTIUSER_UNINIT
    ReadRegStr $0 HKLM "${LISTING}" InstallLocation
    ${If} $0 == $INSTDIR
        Call un.MultiUser.InstallMode.AllUsers
        ${If} $MultiUser.InstallMode != AllUsers
            MessageBox MB_ICONSTOP "FrozenRead is installed for all users. Only an administrator can remove it." /SD IDOK
            Abort
        ${EndIf}
    ${EndIf}
FunctionEnd

Section Uninstall
    !insertmacro RemoveProgram
    Delete "${WINDOW}"
    Delete "$INSTDIR\frozenread.exe"
    Delete "$INSTDIR\COMPONENTS.txt"
    Delete "$INSTDIR\LICENSE.txt"
    Delete "$INSTDIR\uninstall.exe"
    RMDir $INSTDIR
    Delete "$SMPROGRAMS\FrozenRead.lnk"
    !insertmacro ForEachSuffix Withdraw
    DeleteRegKey SHCTX "Software\Classes\${FILE_TYPE}"
    DeleteRegKey SHCTX "${LISTING}"
    ${NotifyShell_AssocChanged}
SectionEnd
